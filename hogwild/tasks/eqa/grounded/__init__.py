"""The default agent of EQA, which ties the words of a question to what it recognises."""
