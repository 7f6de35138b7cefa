"""Files at fsspec addresses. fsspec itself is imported only when one is used."""
