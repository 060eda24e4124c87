"""Forms for the console and Django admin. They only gather input; the services decide."""
