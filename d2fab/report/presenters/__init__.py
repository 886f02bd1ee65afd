"""One presenter for each family of task. A new task of a known family needs nothing here."""

from d2fab.design.geometry import Geometry
from d2fab.design.schema import Design
from d2fab.report.presenters.base import Presenter
from d2fab.report.presenters.classifier import ClassifierPresenter
from d2fab.report.presenters.digital import DigitalPresenter
from d2fab.report.presenters.target import TargetPresenter
from d2fab.tasks.classifier import Classifier
from d2fab.tasks.digital import DigitalClassifier
from d2fab.tasks.target import TargetTask

_PRESENTERS: dict[type, type[Presenter]] = {
    Classifier: ClassifierPresenter,
    DigitalClassifier: DigitalPresenter,
    TargetTask: TargetPresenter,
}


def presenter_class(design: Design) -> type[Presenter]:
    """Return the class that presents a design: that of its task's nearest ancestor in the table."""
    ancestors = type(design.task).__mro__
    return next(_PRESENTERS[family] for family in ancestors if family in _PRESENTERS)


def presenter_for(design: Design, geometry: Geometry) -> Presenter:
    """Return the object that gives this design's verdict, its table of figures and the content of its page."""
    return presenter_class(design)(design, geometry)
