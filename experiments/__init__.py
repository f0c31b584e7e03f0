"""Programs that use jaxjcp: the demo and the benchmark."""
