"""Translates LlamaIndex's `MetadataFilters` to a collection's `where`."""

from typing import Any

from llama_index.core.vector_stores.types import (
    FilterCondition,
    FilterOperator,
    MetadataFilter,
    MetadataFilters,
)

# A reserved metadata key. It lists the keys whose value is an empty list, which `where` cannot
# compare with.
EMPTY_LIST_KEYS = "_empty_list_keys"

# A condition on a list-valued field matches if any element does.
_OPERATORS = {
    FilterOperator.EQ: "$eq",
    FilterOperator.NE: "$ne",
    FilterOperator.GT: "$gt",
    FilterOperator.GTE: "$gte",
    FilterOperator.LT: "$lt",
    FilterOperator.LTE: "$lte",
    FilterOperator.IN: "$in",
    FilterOperator.NIN: "$nin",
    FilterOperator.ANY: "$in",
    FilterOperator.CONTAINS: "$eq",
}


def translate_filters(filters: MetadataFilters) -> dict[str, Any]:
    conditions = [
        translate_filters(item) if isinstance(item, MetadataFilters) else _translate_filter(item)
        for item in filters.filters
    ]
    if not conditions:
        raise ValueError("MetadataFilters has no filters; pass None to select all nodes")
    if filters.condition == FilterCondition.NOT:
        return {"$not": {"$or": conditions}}
    return {"$or" if filters.condition == FilterCondition.OR else "$and": conditions}


def _translate_filter(item: MetadataFilter) -> dict[str, Any]:
    key, value = item.key, item.value
    if item.operator == FilterOperator.IS_EMPTY:
        conditions = [{key: {"$exists": False}}, {key: {"$in": [None, ""]}}]
        # EMPTY_LIST_KEYS is stale if `update_metadata` has since assigned a value to `key`.
        comparisons = [{"$gt": ""}, {"$gte": 0}, {"$lt": 0}, {"$in": [True, False]}]
        has_scalar = {"$or": [{key: comparison} for comparison in comparisons]}
        return {"$or": [*conditions, {EMPTY_LIST_KEYS: key, "$not": has_scalar}]}
    if item.operator == FilterOperator.ALL:
        if not isinstance(value, list) or not value:
            raise ValueError(f"the value of ALL on {key!r} is {value!r}; expected a non-empty list")
        return {"$and": [{key: element} for element in value]}
    if item.operator not in _OPERATORS:
        raise ValueError(f"the filter operator {item.operator.name} on {key!r} is not supported")
    return {key: {_OPERATORS[item.operator]: value}}
