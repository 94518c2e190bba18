"""What every task shares. A task supplies its `Rules`, and gets its environments from here."""
