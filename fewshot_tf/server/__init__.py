"""The server behind `serve`: TF Serving's REST protocol, and a page to drop a photo on."""
