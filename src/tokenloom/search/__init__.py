"""From a phrase to the documents that hold it, and the steps that saw them."""
