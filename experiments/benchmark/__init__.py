"""jaxjcp beside its fastest peers: same process, same inputs, accuracy checked in the run."""
