"""Automatic masks: people, animals and vehicles, detected by DETR and segmented by SAM 2.1."""
