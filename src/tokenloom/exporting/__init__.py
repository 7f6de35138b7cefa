"""Write a corpus, a run, or a part of one in other tools' formats."""
