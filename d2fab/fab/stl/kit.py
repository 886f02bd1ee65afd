"""The parts list and the assembly sheet of printed plates."""

from collections.abc import Iterator
from dataclasses import replace

from d2fab.design.process import PROCESS_WORDS
from d2fab.design.schema import Design
from d2fab.design.units import short_length
from d2fab.fab.format import Job, outer_size
from d2fab.fab.kit import bench
from d2fab.fab.kit.model import Item, Kit, Picture, Station
from d2fab.fab.kit.pictures import Box, class_key, detector_labels, detector_map, front_view, side_view
from d2fab.fab.stl.accessories.drawing import drawing_names
from d2fab.fab.stl.accessories.screens import APERTURE, SURROUND, aperture_outline, opening_size, surround_outline
from d2fab.fab.stl.accessories.stencils import Recipe, open_area, stencil_recipe
from d2fab.fab.stl.card import card_outline, card_side, card_thickness, foil_thickness
from d2fab.fab.stl.holder import Holder, plan_holder
from d2fab.fab.stl.printers import sides
from d2fab.fab.stl.rim import plate_rim
from d2fab.fab.stl.settings import stl_settings
from d2fab.fab.stl.solids import solid_names


class PrintedKit:
    """Describes the files of [export.stl] as a bench."""

    def __init__(self, job: Job) -> None:
        self._job = job
        self._design = job.design
        self._geometry = job.geometry
        self._settings = stl_settings(job.design)
        self._holder = plan_holder(job.design, job.geometry)
        self._recipe = stencil_recipe(job.design, job.geometry)
        self._stencils = job.test_pictures(self._recipe.count) if self._recipe else None

    def describe(self) -> Kit:
        """Return the whole description."""
        stations = self._stations()
        return Kit(
            title="printed plates",
            items=(*self._printed(), *self._foils(), *self._bought()),
            steps=(*self._making_steps(), *self._mounting_steps()),
            stations=stations,
            overview=side_view(stations, _profile(self._holder) if self._holder else ()),
            details=tuple(self._details()),
            objects=tuple(self._stencil_pictures(self._recipe)) if self._recipe else (),
        )

    def _stencil_classes(self) -> Iterator[tuple[str, str]]:
        """Yield each stencil's path without a suffix, and the name of its class."""
        if self._recipe and self._stencils:
            for stem, label in zip(self._recipe.stems(), self._stencils.labels, strict=True):
                yield stem, self._job.class_name(label)

    def _printed(self) -> Iterator[Item]:
        geometry = self._geometry
        card = sides((card_side(geometry), card_side(geometry)))
        thickness = short_length(card_thickness(geometry))

        def solid(name: str, stem: str, note: str) -> Item:
            return Item("print", name, 1, tuple(solid_names(stem, self._settings)), note)

        if self._settings.coupon:
            yield solid("test coupon", "stl/coupon", "print it first, and measure the places in stl/coupon.csv")
        size = f"{card} with its frame" if self._settings.framed else outer_size(geometry)
        for number in range(1, geometry.layers + 1):
            yield solid(f"plate {number}", f"stl/layer_{number}", f"{size}, {thickness} thick")
        if self._holder:
            slots = f"its slots leave a clearance of {short_length(self._holder.clearance)}"
            yield solid(
                "holder", "stl/holder", f"{sides(self._holder.size)}; {slots}, so print it as finely as the plates"
            )
        if self._settings.aperture:
            openings = f"{len(geometry.openings)} openings of {short_length(opening_size(geometry))}"
            yield solid("aperture plate", APERTURE, f"{card}, with {openings}")
        for stem, name in self._stencil_classes():
            yield solid(f"stencil {stem.rpartition('_')[2]}", stem, f"class {name}")

    def _foils(self) -> Iterator[Item]:
        if self._settings.surrounds is True:
            left, bottom, right, top = surround_outline(self._design, self._geometry).bounds
            note = f"{sides((right - left, top - bottom))}, one for each plate"
            yield Item("cut", "surround", self._geometry.layers, tuple(drawing_names(SURROUND)), note)
        if self._settings.aperture:
            yield Item("cut", "aperture plate's foil", 1, tuple(drawing_names(APERTURE)), "the numbers are not cut")
        elif self._design.task.has_openings(self._design) and not self._geometry.is_far:
            detectors = self._geometry.openings
            note = (
                f"{len(detectors)} open {detectors[0].shape}s of {short_length(detectors[0].size)}, at the centres "
                "that assembly.html lists; it takes the place of the aperture plate"
            )
            yield Item("cut", "detectors' mask", note=note)
        for stem, name in self._stencil_classes():
            foil = f"foil of stencil {stem.rpartition('_')[2]}"
            yield Item("cut", foil, 1, tuple(drawing_names(stem)), f"class {name}; or use metal paint")

    def _bought(self) -> Iterator[Item]:
        geometry = self._geometry
        yield Item("buy", "printing material", note=bench.material(geometry))
        yield from bench.substrates(geometry, geometry.layers + self._settings.coupon, self._substrate_outline())
        if any(self._foils()):
            note = "opaque, such as aluminium"
            if self._holder:
                note += f", and at most {short_length(foil_thickness(geometry))} thick with its glue"
            yield Item("buy", "foil", note=note)
        if self._settings.surrounds == "own":
            note = f"opaque, with a window of {outer_size(geometry)}"
            yield Item("buy", "surround of your own", geometry.layers, note=note)
        if not self._holder:
            yield Item("buy", "mount", geometry.layers + 2, note="for the object, each plate and the detectors")
        yield from bench.bought_items(self._design, geometry)

    def _substrate_outline(self) -> str:
        """Say how large each plate's substrate must be."""
        card = sides((card_side(self._geometry),) * 2)
        if self._holder:
            return f"cut to {card}, to fit the holder"
        return f"at least {card if self._settings.framed else outer_size(self._geometry)}"

    def _stations(self) -> tuple[Station, ...]:
        """Return the bench's stations, with the cards of the kit at its two ends."""
        settings = self._settings
        geometry = self._geometry
        height = card_side(geometry) if settings.framed else geometry.grid.height
        thickness = card_thickness(geometry)
        first, *between, last = bench.plate_stations(self._design, geometry, height)
        if settings.surrounds is not False:
            between = [replace(each, foil="downstream") if each.has_relief else each for each in between]
        side = card_side(geometry)
        if self._recipe:
            first = replace(first, thickness=-thickness, height=side, foil="downstream")
        if settings.aperture:
            remark = "The detectors lie close behind its openings."
            last = Station("aperture plate", "aperture", last.z, "upstream face", thickness, side, remark)
            last = replace(last, foil="upstream")
        return first, *between, last

    def _making_steps(self) -> Iterator[str]:
        settings = self._settings
        yield (
            f"The figures are for {PROCESS_WORDS[self._design.suited_process]}, with the errors that report.html "
            "lists. Measure your material's index before you print, since it sets the phase of every pixel."
        )
        if not settings.coupon:
            yield "To try your printer on a small part first, export again with export.stl.coupon = true."
        yield (
            "Print each solid at true scale, in millimetres, on its flat side and without supports. Print the plates "
            f"solid, in {bench.material(self._geometry)}."
        )
        if self._geometry.plate.substrate:
            yield (
                f"Print each plate{' and the coupon' if settings.coupon else ''} straight onto the middle of a "
                "substrate, and leave it there. The files hold only the relief and its own base. No air may lie "
                "between the two, and the substrate's bare face must stay clean."
            )
        if settings.mirror:
            yield "The files are mirrored left to right. This sheet shows the parts as your process turns them back."
        if settings.surrounds is True:
            place = "on the relief's side of its frame" if settings.framed else "round its edge, in your mount"
            yield (
                f"Cut a surround for each plate along the red lines, and fix it {place}, with its window on the "
                "pixels. The figures count on this: bare plates let light pass round them."
            )
            if settings.framed:
                yield "A surround covers its plate's number, so write that number on the foil as you fix it."
        elif settings.surrounds == "own":
            yield "Give each plate an opaque surround of your own. The figures count on it."
        if self._recipe:
            yield (
                "Make the upper face of each stencil, as printed, opaque with its foil or with metal paint, and keep "
                "the openings clear. Bare walls let light through."
            )
        if settings.aperture:
            yield "Glue the aperture plate's foil to its lower face, as printed, so that the notches match."

    def _mounting_steps(self) -> Iterator[str]:
        if self._holder:
            yield "Stand the holder in the beam. Seen from the detectors' end, its ribs are left of centre."
            yield (
                "Lower plate 1 into the second slot from the source, and the other plates after it in order. Each "
                "notch goes over its rib, so that the number and the relief face the detectors. Press each plate "
                "towards the source."
            )
            yield "The first slot takes the object. Press it towards the detectors."
        else:
            yield (
                "Mount the object and the plates at the positions in the table, centred on the beam and square to "
                "it, with each relief towards the detectors."
            )
        if self._settings.aperture:
            place = "Put the aperture plate in the last slot" if self._holder else "Mount the aperture plate"
            yield f"{place}, with its foil towards the source. Put a detector close behind each opening."
        else:
            shape = self._geometry.detectors[0].shape
            usual = (
                f"Put the detectors at the last position in the table, behind a foil that is open on their {shape}s."
            )
            yield bench.detector_step(self._design, self._geometry) or usual
        first = next(self._stencil_classes(), None)
        test_object = first and f"stencil 1, which shows class {first[1]}, with its opaque face towards plate 1"
        yield from bench.closing_steps(self._design, self._geometry, test_object)

    def _details(self) -> Iterator[Picture]:
        from shapely import box

        design = _as_made(self._design)
        geometry = self._geometry
        grid = geometry.grid
        pixels = box(-grid.width / 2, -grid.height / 2, grid.width / 2, grid.height / 2)
        rim = plate_rim(design, geometry, 1)
        if rim:
            (face, _), (number, _) = rim.areas
            caption = "A plate from the detectors: its number is at the top, and its notch is left of centre."
            yield front_view(caption, [("solid", face), ("dark", number), ("pixels", pixels)])
        if self._settings.surrounds is True:
            caption = "The surround on its plate, from the detectors."
            if self._holder:
                caption += " Its middle enters the slot, and its two flaps hang beside the holder."
            yield front_view(caption, [("pixels", pixels), ("foil", surround_outline(design, geometry))])
        if self._settings.aperture:
            caption = "The aperture plate from behind, looking back at the source, with the number of each opening."
            shapes = [("solid", aperture_outline(design, geometry))]
            yield front_view(caption + class_key(self._job.classes), shapes, detector_labels(geometry))
        else:
            yield detector_map(geometry, self._job.classes)

    def _stencil_pictures(self, recipe: Recipe) -> Iterator[Picture]:
        assert self._stencils, "a recipe has its pictures"
        card = card_outline(_as_made(self._design), self._geometry)
        openings = recipe.openings(self._stencils.pictures, bridged=not recipe.backing)
        for (stem, name), opening in zip(self._stencil_classes(), openings, strict=True):
            walls = card.difference(open_area(opening, recipe.window))
            yield front_view(f"{stem.removeprefix('stl/')}: class {name}", [("dark", walls)])


def _as_made(design: Design) -> Design:
    """Return the design without mirroring, which is there for a process that turns the parts back."""
    settings = stl_settings(design).model_copy(update={"mirror": False})
    return design.model_copy(update={"export": design.export.model_copy(update={"stl": settings})})


def _profile(holder: Holder) -> list[Box]:
    """Return the holder as it looks from the side: its base, and the posts on each side of each slot."""
    wall = holder.wall
    table = -holder.axis_height
    top = table + holder.size[2]
    first = holder.slots[0]
    last = holder.slots[-1]
    boxes = [
        (first.start - wall, table, last.end + wall, table + wall),
        (first.start - wall, table, first.start, top),
        (last.end, table, last.end + wall, top),
    ]
    for room, before, after in holder.partitions():
        post = wall if room > 3 * wall else room
        boxes.append((before.end, table, after.start, table + 3 * wall))  # the rail
        boxes.append((before.end, table, before.end + post, top))
        boxes.append((after.start - post, table, after.start, top))
    return boxes
