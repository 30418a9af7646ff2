"""GPU overlays, and layout helpers that panels and operator dialogs share."""
