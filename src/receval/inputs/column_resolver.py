"""Map the columns of one input to roles, from the setting `columns` or else from conventional names."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field

from receval.errors import InputError
from receval.schema.column_roles import GRADE_NAMES, ROLE_NAME_TIERS, get_conventional_names, normalize_name

# A composite key and a wide list span several columns.
MULTI_COLUMN_ROLES = ("user", "item")
MAX_LISTED_COLUMNS = 40


class ColumnError(InputError):
    """No column, or more than one, can have `role`."""

    def __init__(self, message: str, role: str) -> None:
        super().__init__(message)
        self.role = role


@dataclass
class ColumnResolver:
    """Assigns each column of one input to at most one role. Columns are identified by their index.

    Attributes:
        input_name: The input's name in error messages.
        kind: The input's kind, such as "truth".
        column_names: The name of each column. A derived column has an empty name.
        input_mapping: The column names by role that the settings give for this input. They must exist.
        shared_mapping: The column names by role that the settings give for all inputs. This input may lack them.
        resolved_mapping: The column names of each role that is resolved so far.
        assigned_indexes: The columns that are no longer available for inference.
        nested_names: The normalized names of nested fields, which may become columns when the items are resolved.
        stub_indexes: The stub column of each role that is already reported as unresolved.
    """

    input_name: str
    kind: str
    column_names: list[str]
    input_mapping: Mapping[str, list[str]]
    shared_mapping: Mapping[str, list[str]]
    resolved_mapping: dict[str, list[str]] = field(default_factory=dict)
    assigned_indexes: set[int] = field(default_factory=set)
    nested_names: set[str] = field(default_factory=set)
    stub_indexes: dict[str, int] = field(default_factory=dict)

    @property
    def coordinate_indexes(self) -> set[int]:
        """The index of a column `y` beside a column `x`. No role is inferred for it."""
        names = [normalize_name(name) for name in self.column_names]
        if "x" not in names:
            return set()
        return {index for index, name in enumerate(names) if name == "y"}

    def get_normalized_name(self, index: int) -> str:
        """Return the normalized name of the column at `index`."""
        return normalize_name(self.column_names[index])

    def get_configured_names(self, role: str) -> list[str]:
        """Return the column names that the settings give for `role`, whether or not this input has them."""
        return self.input_mapping.get(role, self.shared_mapping.get(role, []))

    def get_configured_indexes(self, role: str) -> list[int] | None:
        """Return the columns that the settings name for `role`: [] if they disable it, and None if it is inferred.

        Raises:
            ColumnError: If a column of `input_mapping` does not exist.
        """
        if role in self.stub_indexes:
            return [self.stub_indexes[role]]
        if role not in self.input_mapping and role not in self.shared_mapping:
            return None
        names = self.get_configured_names(role)
        if not names:
            return []
        indexes = []
        for name in names:
            matches = self.find_by_name(name)
            if not matches and role in self.input_mapping:
                raise ColumnError(f'{self.input_name}: there is no column "{name}". {self.describe_columns()}', role)
            indexes += matches
        return indexes or None

    def get_configured_indexes_unless_nested(self, role: str) -> list[int] | None:
        """Return `get_configured_indexes(role)`, or None while a configured name is that of a field still nested."""
        if role not in self.stub_indexes:
            for name in self.input_mapping.get(role, []):
                if normalize_name(name) in self.nested_names and not self.find_by_name(name):
                    return None
        return self.get_configured_indexes(role)

    def is_configured(self, role: str) -> bool:
        """Return whether the settings name a column of this input for `role`."""
        return bool(self.get_configured_indexes(role))

    def has_conventional_name(self, role: str) -> bool:
        """Return whether any column, assigned or not, has a conventional name of `role`."""
        return not get_conventional_names(role).isdisjoint(map(normalize_name, self.column_names))

    def remove_mappings_to(self, column_name: str) -> None:
        """Remove the configured mapping of each role whose only column is `column_name`."""
        self.input_mapping = {role: names for role, names in self.input_mapping.items() if names != [column_name]}
        self.shared_mapping = {role: names for role, names in self.shared_mapping.items() if names != [column_name]}

    def find_by_name(self, name: str) -> list[int]:
        """Return the column called `name`, or the numbered columns that match a wildcard such as `rec_*`.

        An exact match takes precedence over a match of normalized names.
        """
        is_wildcard = name.endswith("*")
        indexes = [index for index, column_name in enumerate(self.column_names) if column_name == name]
        if not indexes:
            pattern = normalize_name(name) + (r"\d+" if is_wildcard else "")
            all_indexes = range(len(self.column_names))
            indexes = [index for index in all_indexes if re.fullmatch(pattern, self.get_normalized_name(index))]
        if len(indexes) > 1 and not is_wildcard:
            raise InputError(
                f'{self.input_name}: {len(indexes)} columns are named "{name}". Rename or drop all but one.'
            )
        return indexes

    def find_unassigned(self, pattern: str = "") -> list[int]:
        """Return the columns that are available for inference, and whose normalized names contain `pattern`."""
        excluded_indexes = self.assigned_indexes | self.coordinate_indexes
        for role in ROLE_NAME_TIERS:
            excluded_indexes.update(self.get_configured_indexes_unless_nested(role) or [])
        return [
            index
            for index, name in enumerate(self.column_names)
            if name and index not in excluded_indexes and re.search(pattern, normalize_name(name))
        ]

    def match_first_tier(self, indexes: Collection[int], tiers: Iterable[Collection[str]]) -> list[int]:
        """Return those of `indexes` whose normalized names are in the first of `tiers` that has a match."""
        names = {index: self.get_normalized_name(index) for index in sorted(indexes)}
        for tier in tiers:
            if matches := [index for index, name in names.items() if name in tier]:
                return matches
        return []

    def resolve(self, role: str, eligible_indexes: Collection[int] | None = None) -> list[int]:
        """Assign `role` to its configured columns, or else to the eligible column with a conventional name.

        Returns:
            The assigned columns, which may be none.

        Raises:
            ColumnError: If several columns have equally conventional names.
        """
        indexes = self.get_configured_indexes(role)
        if indexes is None:
            indexes = self._infer_indexes(role, eligible_indexes)
        elif len(indexes) > 1 and role not in MULTI_COLUMN_ROLES:
            raise InputError(f"{self.input_name}: the {role} is one column, and `columns` names {len(indexes)}.")
        return self.assign(role, indexes)

    def assign(self, role: str, indexes: list[int]) -> list[int]:
        """Assign the columns at `indexes`, if any, to `role`, and return `indexes`."""
        if indexes:
            self.resolved_mapping[role] = [self.column_names[index] for index in indexes]
            self.assigned_indexes.update(indexes)
        return indexes

    def create_ambiguity_error(self, role: str, indexes: list[int]) -> ColumnError:
        """Create the error for several candidate columns. Its example setting names the first of `indexes`."""
        names = [self.column_names[index] for index in indexes]
        return ColumnError(
            f"{self.input_name}: {' and '.join(names)} could each be the {role} column. Select one with "
            f"{self.format_setting(role, names[0])}.",
            role,
        )

    def create_missing_error(self, role: str) -> ColumnError:
        """Create the error for a required `role` that has no column."""
        configured_names = self.shared_mapping.get(role)
        name_clause = f' named "{configured_names[0]}"' if configured_names else ""
        return ColumnError(
            f"{self.input_name}: found no {role} column{name_clause}. {self.describe_columns()} "
            f"Specify it with {self.format_setting(role, 'NAME')}.",
            role,
        )

    def describe_columns(self) -> str:
        """Return a sentence that lists the column names."""
        names = [name for name in self.column_names[:MAX_LISTED_COLUMNS] if name]
        return f"The columns are: {', '.join(names)}."

    def format_setting(self, role: str, name: str) -> str:
        """Format the setting and the command line flag that map `role` to the column `name`."""
        key = f"{self.kind}.{role}"
        return f'columns={{"{key}": "{name}"}} (on the command line, --columns {key}={name})'

    def _infer_indexes(self, role: str, eligible_indexes: Collection[int] | None) -> list[int]:
        """Return the one available column with a conventional name of `role`, or no column."""
        candidates = set(range(len(self.column_names)) if eligible_indexes is None else eligible_indexes)
        candidates -= self.assigned_indexes | self._get_reserved_indexes(role) | self.coordinate_indexes
        indexes = self.match_first_tier(candidates, ROLE_NAME_TIERS[role])
        if len(indexes) > 1:
            # No setting can choose between columns of the same name, so those raise a different error here.
            self.find_by_name(self.column_names[indexes[0]])
            raise self.create_ambiguity_error(role, indexes)
        return indexes

    def _get_reserved_indexes(self, role: str) -> set[int]:
        """Return the columns that the settings name for a role other than `role`."""
        reserved_indexes: set[int] = set()
        for other_role in ROLE_NAME_TIERS:
            if other_role == role:
                continue
            indexes = self.get_configured_indexes_unless_nested(other_role) or []
            if role == "relevance" and other_role == "score" and "score" not in self.input_mapping:
                # A `rating` that is named as the models' score is still the grade in the ground truth.
                indexes = [index for index in indexes if self.get_normalized_name(index) not in GRADE_NAMES]
            reserved_indexes.update(indexes)
        return reserved_indexes
