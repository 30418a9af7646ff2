"""The layout of the sidebar, the preferences and the menu entries. Operators are referenced only by their IDs."""
