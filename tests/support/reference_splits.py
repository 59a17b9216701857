"""Implement the split methods in plain Python, as the manual defines them. Results are sorted lists of events."""

from collections import Counter

from tests.support.interaction_logs import group_by_user


def split_last_events(events, event_count):
    """Return train and test. Only duplicates of an event may have equal times."""
    test = []
    for user_events in group_by_user(events).values():
        times = sorted({event.ts for event in user_events})
        if len(times) > event_count:
            test += [event for event in user_events if event.ts >= times[-event_count]]
    train = (Counter(events) - Counter(test)).elements()
    return sorted(train), sorted(test)


def split_sessions(events, test_start, history_sizes):
    """Return train, history and test, given the number of events in each test session's history."""
    sessions = group_by_user(events)
    train = []
    for session in sessions.values():
        early_events = [event for event in session if event.ts < test_start]
        if len(set(early_events)) > 1:
            train += early_events
    train_items = {event.item for event in train}

    history = []
    test = []
    for user, session in sessions.items():
        known_events = [event for event in session if event.item in train_items]
        if session[0].ts < test_start or len(set(known_events)) < 2:
            continue
        history_size = history_sizes[user]
        assert 1 <= history_size < len(known_events)
        history += known_events[:history_size]
        future_events = known_events[history_size:]
        next_click = next((event for event in future_events if event.type == "clicks"), None)
        test += [event for event in future_events if event.type != "clicks" or event == next_click]
    return sorted(train), sorted(history), sorted(test)
