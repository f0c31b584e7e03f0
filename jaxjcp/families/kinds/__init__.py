"""What built-in families share. Each kind holds the exact results for one shape of posterior."""
