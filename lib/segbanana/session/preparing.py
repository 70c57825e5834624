"""Make a scan ready for its first mark, while the user is still looking at it."""

from segbanana.context import RunContext
from segbanana.datasets.stack import LabelledStack
from segbanana.imaging.annotation import Annotation
from segbanana.imaging.io import ImageSource
from segbanana.imaging.slicing import Slicing
from segbanana.session.scene import choose_plane, windowed
from segbanana.session.sources import Sources
from segbanana.settings import Settings


def prepare(
    image: ImageSource,
    *,
    plane: str = "auto",
    series: int | str | None = None,
    channel: int | None = None,
    frame: int | None = None,
    settings: Settings | None = None,
    context: RunContext | None = None,
) -> None:
    """Load the models, and encode the slices. Any later `Session` of this process on the same scan gains by it."""
    volume = Sources.read(None, None, channel).frames(image, series, frame)[0]
    slicing = Slicing.of(volume.grid, choose_plane(plane, volume, None, ()))
    (query,) = windowed([LabelledStack(None, "", volume, slicing, Annotation(slicing.shape))], ())

    from segbanana.corrections.corrector import Corrector, Start
    from segbanana.models.features import models_of

    Corrector(models_of(settings or Settings()), Start(query)).prepare(context or RunContext())
