"""Builds FFmpeg filter graphs."""

import av
from av.filter import Graph


def build_filter_graph(template: av.VideoFrame, *filters: tuple[str, dict[str, str]]) -> Graph:
    """A chain of (name, options) for frames in the format of `template`."""
    graph = Graph()
    source = graph.add(
        "buffer",
        video_size=f"{template.width}x{template.height}",
        pix_fmt=template.format.name,
        time_base=str(template.time_base or 1),
        colorspace=str(template.colorspace),
        range=str(template.color_range),
    )
    graph.link_nodes(source, *(graph.add(name, **options) for name, options in filters), graph.add("buffersink"))
    graph.configure()
    return graph
