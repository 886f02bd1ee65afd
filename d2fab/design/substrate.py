"""The [substrate] table: a wafer or a cover slip of another material, which carries each plate."""

from typing import Any

from pydantic import model_validator

from d2fab.design.materials import OpticalConstants
from d2fab.design.plate import FlatLayer
from d2fab.design.values import Size


class Substrate(OpticalConstants):
    """A flat slab that the light crosses before each plate's own base and relief. It is bought, and not made."""

    table_name = "substrate"

    thickness: Size

    @property
    def layer(self) -> FlatLayer:
        """The slab, as a plate holds it."""
        return FlatLayer(self.thickness, self.n, self.kappa)

    @model_validator(mode="before")
    @classmethod
    def _is_a_table(cls, table: Any) -> Any:
        if not isinstance(table, dict | cls):
            raise ValueError(
                "must be a table; write [substrate] with its thickness, and its n or name. For more of the plates' own "
                "material, give a length as layers.substrate"
            )
        return table
