"""Records to documents: plain text, prompts with completions, and chats."""
