"""The solve options (Scene.setsolve) and the data stored on a solve's root object (Object.setsolve)."""

# Blender declares properties with calls in type annotations.
# mypy: disable-error-code="valid-type"

import bpy
from bpy.props import (
    BoolProperty,
    CollectionProperty,
    EnumProperty,
    FloatProperty,
    IntProperty,
    IntVectorProperty,
    PointerProperty,
    StringProperty,
)

from ...inference.geometry.point_cloud import DEFAULT_MAX_POINT_COUNT

# Without this flag, an operator reuses the values of its previous call.
_SKIP_SAVE = {"SKIP_SAVE"}
PATH_OPTIONS = {"PATH_SUPPORTS_BLEND_RELATIVE"}

# A .blend file stores an enum item's number, which defaults to its index.
_ENGINE_ITEMS = (
    ("AUTO", "Automatic", "TurboVGGT if its weights and a GPU are available, otherwise Tracks", 0),
    ("TURBOVGGT", "TurboVGGT", "A network estimates cameras and depth, even without texture; trackers refine them", 1),
    ("ONLINE3R", "Online3R", "Network-based SLAM with loop closure and a live preview. Non-commercial", 3),
    ("TRACKS", "Tracks", "Feature tracking only. Needs no GPU and no weights, but needs texture", 2),
)
_FOOTAGE_KIND_ITEMS = (
    ("AUTO", "Automatic", "A sequence if features can be tracked between adjacent images, otherwise photos"),
    ("SEQUENCE", "Sequence", "Consecutive frames: one animated camera"),
    ("PHOTOS", "Photos", "Separate images: one camera each"),
)
_ATTENTION_ITEMS = (
    ("AUTO", "Automatic", "Compare all pairs of frames in short shots, and frames with anchor frames in long shots"),
    ("DENSE", "All Frames", "Always compare all pairs of frames. Needs much more time and memory on long shots"),
)
_MOTION_ITEMS = (
    ("AUTO", "Automatic", "The simplest motion model that fits the footage"),
    ("FREE", "Free", "The camera translates and rotates"),
    ("TRIPOD", "Tripod", "Nodal pan: the camera only rotates"),
    ("LOCKED", "Locked Off", "The camera does not move"),
)
_LENS_ITEMS = (
    ("AUTO", "Automatic", "A fixed focal length unless a zoom is detected"),
    ("FIXED", "Fixed", "One focal length"),
    ("ZOOM", "Zoom", "A smooth focal length curve; for photos, one focal length each"),
)
_SHUTTER_ITEMS = (
    ("AUTO", "Automatic", "Fit a readout time if it reduces the solve error significantly"),
    ("GLOBAL", "Global", "All rows are exposed at the same time"),
    ("ROLLING", "Rolling", "Always fit a readout time"),
)
_AUTO_MASK_ITEMS = (
    ("AUTO", "Automatic", "Detect people, animals and vehicles if the weights are installed and the shot needs it"),
    ("ON", "On", "Always detect people, animals and vehicles. Needs the weights of the automatic masks"),
    ("OFF", "Off", "Find moving objects by their motion alone"),
)


class ShotOptions:
    """Mixin for the scene, each solve's root and the solve operators, so that scripts have every panel option.

    jobs.solve_request maps these identifiers to the fields of SolveRequest.
    """

    filepath: StringProperty(
        name="Footage",
        description="A movie, any file of a numbered image sequence, or a folder of photos",
        subtype="FILE_PATH",
        options=_SKIP_SAVE | PATH_OPTIONS,
    )
    start: IntProperty(
        name="Start", description="First frame to solve; the clip starts at 1", min=1, default=1, options=_SKIP_SAVE
    )
    end: IntProperty(name="End", description="Last frame to solve; 0 is the end of the clip", min=0, options=_SKIP_SAVE)
    engine: EnumProperty(name="Engine", items=_ENGINE_ITEMS, options=_SKIP_SAVE)
    kind: EnumProperty(name="Footage Is", items=_FOOTAGE_KIND_ITEMS, options=_SKIP_SAVE)
    dense_cloud: BoolProperty(
        name="Dense Cloud",
        description="Compute a dense point cloud. Otherwise the cloud has one point per tracker",
        default=True,
        options=_SKIP_SAVE,
    )
    points: IntProperty(
        name="Most Points", min=1000, max=50_000_000, default=DEFAULT_MAX_POINT_COUNT, options=_SKIP_SAVE
    )
    attention: EnumProperty(name="Network Compares", items=_ATTENTION_ITEMS, options=_SKIP_SAVE)
    adapter: StringProperty(
        name="Adapter",
        description="Adapter file for this shot. If empty, a tuned adapter is used only if it beat the default",
        subtype="FILE_PATH",
        options=_SKIP_SAVE | PATH_OPTIONS,
    )
    learning: BoolProperty(
        name="Learn the Scene",
        description="Tune Online3R to the scene at each keyframe. Takes twice the time, and more memory",
        options=_SKIP_SAVE,
    )
    focal_length: FloatProperty(
        name="Focal Length",
        description="Focal length of a fixed lens in millimetres; 0 if it is unknown",
        min=0,
        precision=1,
        options=_SKIP_SAVE,
    )
    sensor_width: FloatProperty(
        name="Sensor Width",
        description="Sensor size along the image's long side, in millimetres",
        min=0.1,
        default=36,
        precision=1,
        options=_SKIP_SAVE,
    )
    lock_focal: BoolProperty(
        name="Lock", description="Do not refine the given focal length, or the one from EXIF", options=_SKIP_SAVE
    )
    pixel_aspect: FloatProperty(
        name="Pixel Aspect",
        description="Pixel width divided by height, such as 2 for anamorphic; 0 reads it from the file or solves it",
        min=0,
        max=4,
        precision=3,
        options=_SKIP_SAVE,
    )
    motion: EnumProperty(name="Motion", items=_MOTION_ITEMS, options=_SKIP_SAVE)
    lens: EnumProperty(name="Lens", items=_LENS_ITEMS, options=_SKIP_SAVE)
    shutter: EnumProperty(name="Shutter", items=_SHUTTER_ITEMS, options=_SKIP_SAVE)
    mask_file: StringProperty(
        name="Mask Images",
        description="An image, an image sequence or a movie. White pixels are excluded from the solve",
        subtype="FILE_PATH",
        options=_SKIP_SAVE | PATH_OPTIONS,
    )
    alpha_mask: BoolProperty(
        name="Alpha", description="Exclude the footage's transparent pixels from the solve", options=_SKIP_SAVE
    )
    invert_mask: BoolProperty(name="Invert", description="Solve from the masked area only", options=_SKIP_SAVE)
    auto_mask: EnumProperty(name="Auto Mask", items=_AUTO_MASK_ITEMS, options=_SKIP_SAVE)
    clip_tracks: BoolProperty(
        name="Use Clip's Tracks",
        description="Use the selected clip's trackers as manual tracks. None may be on a moving object",
        options=_SKIP_SAVE,
    )


class StoredShotOptions(ShotOptions):
    """Adds the data-block pointers, which operator properties do not support."""

    clip: PointerProperty(name="Clip", type=bpy.types.MovieClip)
    mask: PointerProperty(name="Mask", description="Its interior is excluded from the solve", type=bpy.types.Mask)


class SceneSettings(StoredShotOptions, bpy.types.PropertyGroup):
    source: EnumProperty(
        name="Source",
        items=(("FILE", "File", "Footage on disk"), ("CLIP", "Movie Clip", "A clip that is already loaded")),
        options=set(),
    )
    scale_length: FloatProperty(
        name="Length",
        description="Distance between the two selected points",
        unit="LENGTH",
        min=1e-6,
        default=1,
        options=set(),
    )
    proxy_faces: IntProperty(name="Faces", min=100, max=500_000, default=20_000, options=set())
    show_graph: BoolProperty(
        name="Graph in Timeline",
        description="Draw the solve error of each frame over the Timeline",
        default=True,
        options=set(),
    )
    # The values that a solve last gave the scene. The defaults are those of a new scene.
    applied_frame_range: IntVectorProperty(size=2, default=(1, 250))
    applied_fps: FloatProperty(default=24)
    applied_resolution: IntVectorProperty(size=2, default=(1920, 1080))


class SolvePart(bpy.types.PropertyGroup):
    """An object that a solve created. The inherited `name` holds its role (see scene.parts)."""

    object: PointerProperty(type=bpy.types.Object)
    fingerprint: StringProperty(description="Checksums of the object as the solve wrote it")


class SolveInfo(StoredShotOptions, bpy.types.PropertyGroup):
    """The options that a solve used, its report, and the data-blocks that belong to it."""

    summary: StringProperty(description="Empty on every object except the root of a solve")
    result_engine: StringProperty(description="The engine that produced the result, which may not be the requested one")
    engine_reason: StringProperty()
    warnings: StringProperty(description="One warning per line")
    folder: StringProperty(description="The result directory")
    grade: StringProperty()
    verdict: StringProperty()
    scale: StringProperty(description="How the scale was determined")
    record: StringProperty(description="The result's cameras.json, so that exports do not need the result directory")
    plate: PointerProperty(type=bpy.types.MovieClip, description="The clip behind the camera")
    scene_fps: FloatProperty(description="The scene's frame rate when the solve was added")
    proxy: PointerProperty(type=bpy.types.Object, description="The most recent proxy")
    catcher: PointerProperty(type=bpy.types.Object)
    render_camera: PointerProperty(type=bpy.types.Object)
    distortion: PointerProperty(type=bpy.types.NodeTree)
    mask_count: IntProperty(description="The number of automatic masks in the result directory")
    readout_ms: FloatProperty()
    parts: CollectionProperty(type=SolvePart)
    markers: StringProperty(description="The timeline markers that the solve created: a frame and a name per line")
