from tests.cli.replay.logs.samples import chat_call, outline, read


def trajectory(*messages):
    info = {"config": {"model": {"model_name": "model-x"}}}
    return {"trajectory_format": "mini-swe-agent-1.1", "info": info, "messages": messages}


def test_text_actions_stay_as_they_were_sent(tmp_path):
    action = {"role": "assistant", "content": "```bash\nls\n```"}
    output = {"role": "user", "content": "<output>a.py</output>"}
    log = read(tmp_path, trajectory(action | {"extra": {"response": {"created": 50}}}, output))
    assert (log.messages, log.times, log.model) == ([action, output], [50, None], "model-x")


def test_tool_calls_are_read_without_the_exit_record(tmp_path):
    messages = [
        {"role": "assistant", "tool_calls": [chat_call("a")], "extra": {"timestamp": 1.5}},
        {"role": "tool", "tool_call_id": "a", "content": "A", "extra": {"timestamp": 2.5}},
        {"role": "exit", "content": "a diff"},
    ]
    log = read(tmp_path, trajectory(*messages))
    assert (outline(log), log.times) == (["assistant: a", "tool: A a"], [1.5, 2.5])
    assert not log.notes


def test_a_whole_response_is_one_call(tmp_path):
    output = [
        {
            "type": "message",
            "role": "assistant",
            "content": [{"type": "output_text", "text": "Hm"}],
        },
        {"type": "function_call", "call_id": "a", "name": "bash", "arguments": "{}"},
    ]
    answer = {"type": "function_call_output", "call_id": "a", "output": "A"}
    log = read(tmp_path, trajectory({"object": "response", "output": output}, answer))
    assert outline(log) == ["assistant: Hm a", "tool: A a"]
