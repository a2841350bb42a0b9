"""Making images: pulled, uploaded or built. Their content is a tenant's, so it is opened only in a jail or a guest."""
