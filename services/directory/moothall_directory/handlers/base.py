"""What the directory's groups of handlers share."""

from dataclasses import dataclass

from moothall.checkpoint.rate_limits import LocalRateLimits
from moothall.checkpoint.tokens import Tokens
from moothall.clock import Clock
from moothall_directory.storage.database import Database
from moothall_directory.storage.listing_store import ListingStore
from moothall_directory.storage.team_keys import TeamKeys


@dataclass
class Handlers:
    """A group of the directory's handlers, with the stores and services that they work with."""

    sql: Database
    listings: ListingStore
    team_keys: TeamKeys
    tokens: Tokens
    rate_limits: LocalRateLimits
    clock: Clock
