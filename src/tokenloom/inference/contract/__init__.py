"""SageMaker's container contract: bodies, handlers and the HTTP routes."""
