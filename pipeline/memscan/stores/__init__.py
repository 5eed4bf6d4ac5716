"""List stores and decode their images. docs/stores.md describes the kinds of store, ids and formats."""

from memscan.stores.items import MAX_PIXELS, MIN_SIDE, Item, Listed, ReadOptions, Status, Unit
from memscan.stores.listing import Listing, list_store
from memscan.stores.reading import read_entries, read_image, read_images, read_unit
from memscan.stores.store import Store, open_store
from memscan.stores.surveying import Survey, survey
from memscan.stores.tables import read_table

__all__ = [
    "MAX_PIXELS",
    "MIN_SIDE",
    "Item",
    "Listed",
    "Listing",
    "ReadOptions",
    "Status",
    "Store",
    "Survey",
    "Unit",
    "list_store",
    "open_store",
    "read_entries",
    "read_image",
    "read_images",
    "read_table",
    "read_unit",
    "survey",
]
