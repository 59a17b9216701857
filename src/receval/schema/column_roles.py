"""The roles in a column mapping, such as user and item, and the conventional column names of each role.

All names in this module are normalized, as `normalize_name` returns them.
"""

import re


def _split_names(text: str) -> tuple[str, ...]:
    """Split the space-separated names in `text`."""
    return tuple(text.split())


ID_LIST_NAMES = _split_names(
    "items itemids aids articleids productids movieids docids products articles recommendeditems"
)
LIST_NAMES = _split_names(
    "labels groundtruth truth recommendations recs recommended predictions predicteditems ranked "
    "relevantitems actual targets candidates topk itemscores events"
)
PRIMARY_ITEM_NAMES = ID_LIST_NAMES + _split_names(
    "item itemid iid itemidx aid article articleid product productid movie movieid sku doc docid docno "
    "documentid corpusid trackid songid videoid bookid contentid asin"
)
# A column with one of these names may hold items, but also scores or grades.
AMBIGUOUS_ITEM_NAMES = LIST_NAMES + _split_names("prediction predicted recommendation ranking relevant label target")
DATASET_ITEM_NAMES = ("stockcode", "isbn")
# These names denote item ids whatever the column holds.
ITEM_ID_NAMES = frozenset(PRIMARY_ITEM_NAMES + DATASET_ITEM_NAMES)

PRIMARY_RANK_NAMES = ("rank", "ranks")
# A column with one of these names may be a model's score, but also a label.
AMBIGUOUS_SCORE_NAMES = ("rating", "ratings", "relevance", "similarity")
GRADE_NAMES = _split_names("relevance relevances rating ratings label labels grade grades rel relevant")
FLAG_COLUMN_NAMES = _split_names(
    "click clicked isclick isclicked hasclicked wasclicked purchase purchased ispurchase ispurchased haspurchased "
    "bought converted conversion isconversion liked islike isliked isrelevant ispositive interacted ytrue y clicks"
)
FALLBACK_GRADE_TIERS = (("target", "score"), ("bookrating",))
POSITION_NAMES = _split_names(
    "position pos slot slotposition itemposition listposition loggedposition displayposition displayedposition "
    "shownposition impressionposition rankposition loggedrank displayrank shownrank"
)

# Each role's names, in tiers of falling priority. A name applies only if no column has a name of an earlier tier.
# A role without tiers is never inferred.
ROLE_NAME_TIERS: dict[str, tuple[tuple[str, ...], ...]] = {
    "user": (
        _split_names(
            "user userid uid useridx customer customerid session sessionid query queryid qid visitorid "
            "clientid memberid shopperid"
        ),
        ("accountid", "topic", "topicid", "requestid", "sessiontype"),
        ("userpseudoid",),
    ),
    "item": (PRIMARY_ITEM_NAMES, AMBIGUOUS_ITEM_NAMES, ("passage", "passageid", "pid"), DATASET_ITEM_NAMES),
    "objective": (
        ("objective", "type", "eventtype"),
        ("event", "eventname", "action", "behaviortype", "interactiontype"),
    ),
    "model": (("model", "modelname"), ("modelid", "modelversion", "algorithm", "algo")),
    "rank": (PRIMARY_RANK_NAMES, ("position", "pos", "rnk", "ranking")),
    "score": (
        _split_names("score scores prediction predictions pred predictedscore predictedrating probability proba"),
        _split_names("ypred yscore yhat predscore predrating modelscore est estimate logit"),
        AMBIGUOUS_SCORE_NAMES,
    ),
    "relevance": (GRADE_NAMES, FLAG_COLUMN_NAMES, *FALLBACK_GRADE_TIERS),
    "time": (
        _split_names("time timestamp ts eventtime eventts predictedat predictiontime servedat"),
        _split_names("timems timestampms tsms timestamps eventtimestamp eventtimems unixtime unixtimestamp epochms"),
        ("datetime", "tdat", "date"),
        ("invoicedate",),
    ),
    "source": (("source", "sources", "candidatesource"), ("generator", "retriever")),
    "value": (("value", "revenue"), ("price",)),
    "propensity": (("propensity",), ("propensityscore", "pscore")),
    "weight": (),
    "sequence": (),
    "quantity": (("quantity", "qty"),),
    "vector": (("embedding", "embeddings", "features", "vector"), ("factors",)),
    "tags": (("tags", "genres"), ("categories", "genre", "category")),
    "title": (("title",), ("productname",), ("itemname",), ("prodname",), ("name",), ("description",)),
    "request": (
        ("request", "requestid", "slateid", "searchid", "srchid", "pageviewid"),
        ("impressionid", "queryid", "qid", "listid"),
    ),
    "position": (POSITION_NAMES, ("rank",)),
}


def normalize_name(name: str) -> str:
    """Return `name` in lower case, without separators and without a RecBole type suffix.

    `User ID`, `user_id`, `userId` and `user_id:token` all become `userid`.
    """
    return re.sub(r":(token|float)(_seq)?$|[\W_]+", "", name).lower()


def get_conventional_names(role: str) -> set[str]:
    """Return the names of all tiers of `role`."""
    return {name for tier in ROLE_NAME_TIERS[role] for name in tier}


def is_list_name(name: str) -> bool:
    """Return whether the column name `name` denotes a list of items, as `items` and `recommendations` do."""
    return name.endswith(":token_seq") or normalize_name(name) in ID_LIST_NAMES + LIST_NAMES
