"""A run: corpora, a layout, an order and a batch size. Any step's batch is a pure function of those."""
