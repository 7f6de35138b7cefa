"""Find ids, text and n-grams in a shard's tokens, with or without a suffix array."""
