"""The web page of `tokenloom view`: an ASGI application that gives plain data, and the static files that draw it."""
