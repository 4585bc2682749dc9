from tests.cli.replay.logs.samples import LOGS, OUTLINE, PI_CALL, outline, output, pi, read


def test_version_1_is_a_plain_sequence(tmp_path):
    records = [{"type": "message", "message": entry["message"]} for entry in LOGS["pi"][1:]]
    assert outline(read(tmp_path, *records)) == OUTLINE


def test_the_live_branch_is_followed_through_compaction(tmp_path):
    log = read(
        tmp_path,
        *LOGS["pi"],
        pi("5", "4", "user", "Wrong"),
        {"type": "branch_summary", "id": "6", "parentId": "4", "summary": "Tried it."},
        {"type": "compaction", "id": "7", "parentId": "6", "summary": "Summary"},
        pi("8", "7", "user", "Right"),
    )
    assert outline(log) == [*OUTLINE, output("Tried it."), "user: Right"]
    assert "compactions" in log.notes[-1]


def test_a_failed_request_is_dropped_and_an_aborted_call_answered(tmp_path):
    log = read(
        tmp_path,
        pi("1", None, "assistant", [], stopReason="error", errorMessage="Overloaded"),
        pi("2", "1", "assistant", [PI_CALL], stopReason="aborted"),
    )
    assert outline(log) == ["assistant: c1", "tool: [interrupted: no result] c1"]


def test_what_pi_sends_as_the_user_is_kept(tmp_path):
    log = read(
        tmp_path,
        pi("1", None, "bashExecution", None, command="ls", output="a.py"),
        pi("2", "1", "bashExecution", None, command="env", excludeFromContext=True),
        {"type": "custom_message", "id": "3", "parentId": "2", "content": "From a hook"},
        {"type": "custom", "id": "4", "parentId": "3", "data": {}},
    )
    assert outline(log) == [output("$ ls\na.py"), "user: From a hook"]


def test_an_unknown_role_is_left_out_with_a_note(tmp_path):
    log = read(tmp_path, *LOGS["pi"], pi("5", "4", "narrator", "Meanwhile"))
    assert outline(log) == OUTLINE
    assert log.notes[-1] == "Messages with an unknown role, left out: 1."


def test_a_message_in_a_record_of_an_unknown_type_is_left_out_with_a_note(tmp_path):
    aside = pi("5", "4", "user", "Meanwhile") | {"type": "aside"}
    log = read(tmp_path, *LOGS["pi"], aside, {"type": "label", "id": "6", "parentId": "5"})
    assert outline(log) == OUTLINE
    assert log.notes[-1] == "Records of an unknown type that hold a message, left out: 1."
