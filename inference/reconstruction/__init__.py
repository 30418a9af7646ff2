"""The data model of a solve: images, tracks, observations and points. It holds no estimators."""
