"""Text to ids: one `Tokenizer` over three engines that give the same ids."""
