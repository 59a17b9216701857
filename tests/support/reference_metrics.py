"""The ranking metrics under the default convention, in plain Python."""

from math import log2


def compute_user_metrics(ranked, grades, k):
    """Return one user's metrics at `k`, for the list `ranked` and the ground truth `{item: grade}`."""
    relevant = {item: grade for item, grade in grades.items() if grade > 0}
    top = ranked[:k]
    hit_ranks = [rank for rank, item in enumerate(top, 1) if item in relevant and item not in top[: rank - 1]]
    ideal_grades = sorted(relevant.values(), reverse=True)[:k]
    ideal_dcg = sum((2**grade - 1) / log2(rank + 1) for rank, grade in enumerate(ideal_grades, 1))
    dcg = sum((2 ** relevant[top[rank - 1]] - 1) / log2(rank + 1) for rank in hit_ranks)
    return {
        "precision": len(hit_ranks) / k,
        "recall": len(hit_ranks) / len(relevant),
        "capped_recall": len(hit_ranks) / min(len(relevant), k),
        "map": sum(hit_count / rank for hit_count, rank in enumerate(hit_ranks, 1)) / len(relevant),
        "ndcg": dcg / ideal_dcg,
        "mrr": 1 / hit_ranks[0] if hit_ranks else 0,
        "hit_rate": float(bool(hit_ranks)),
    }


def compute_overall_metrics(lists, truth, k):
    """Return `{"name@k": value}` over the users with a relevant item. Only capped_recall is micro-averaged."""
    relevant_counts = {user: sum(grade > 0 for grade in grades.values()) for user, grades in truth.items()}
    rows = [compute_user_metrics(lists.get(user, []), truth[user], k) for user in truth if relevant_counts[user]]
    means = {name: sum(row[name] for row in rows) / len(rows) for name in rows[0]}
    hit_count = sum(row["precision"] * k for row in rows)
    means["capped_recall"] = hit_count / sum(min(count, k) for count in relevant_counts.values())
    return {f"{name}@{k}": value for name, value in means.items()}
