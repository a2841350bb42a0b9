"""A workspace's files. Each function takes a guest that has been reached, and acts as one of its users."""
