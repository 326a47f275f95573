"""Settings, paths, manifests and code hashes for DVC's stages, and the commands around them."""
