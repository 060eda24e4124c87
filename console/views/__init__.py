"""The console's pages. Each authorises, calls the registry or an operation, and renders."""
