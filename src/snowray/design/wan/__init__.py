"""`snowray wan`: whole networks on a timed network, in seconds, messages and bytes."""
