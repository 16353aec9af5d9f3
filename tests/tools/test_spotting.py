from streamer import Result
from streamer.core.findings import Event
from streamer.tools.spotting import Mark, Spotting, score_spotting


def event(t, label, kind="start"):
    return Result("f", "s", None, None, t, None, event=Event(1, kind, label, 1.0, "f"))


def test_hits_misses_wrong_words_and_repeats():
    truth = [Mark("yes", 0, 1), Mark("no", 2, 3), Mark("no", 4, 5), Mark("yes", 6, 7)]
    events = [
        event(0.5, "yes"),
        event(1.5, "yes"),
        event(3.5, "no"),
        event(4.5, "yes"),
        event(8.0, "yes"),
    ]
    assert score_spotting([*events, event(9, "no", "end")], truth, 1800) == Spotting(
        marks=4,
        recall=0.5,
        recall_by_label={"no": 0.5, "yes": 0.5},
        wrong=0.25,
        false_events=3,
        false_per_hour=6,
        delay_s=1.0,
    )


def test_a_late_event_is_not_the_next_words_mistake():
    score = score_spotting(
        [event(1.5, "yes"), event(2.1, "no")], [Mark("yes", 0, 1), Mark("no", 1, 2)], 3
    )
    assert (score.recall, score.wrong, score.false_events) == (1, 0, 0)


def test_with_no_marks_every_event_is_false():
    score = score_spotting([event(1, "yes")], [], 360)
    assert (score.recall, score.false_per_hour) == (None, 10)
