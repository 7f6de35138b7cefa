"""One result for every record: from files, or behind SageMaker's container contract."""
