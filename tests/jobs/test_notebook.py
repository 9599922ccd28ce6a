from jupyter_client.manager import run_kernel
from support.organisations import write_example

CELL = """
import veilshap
print(veilshap.predict("model.json", "rows.csv", security="passive").shape)
"""


def test_a_notebook_shows_progress_and_then_clears_it(tmp_path):
    write_example(tmp_path, tmp_path)
    messages = []
    with run_kernel(cwd=str(tmp_path)) as kernel:
        reply = kernel.execute_interactive(CELL, output_hook=messages.append, timeout=120)
    assert reply["content"]["status"] == "ok"
    updates = [m["content"] for m in messages if m["msg_type"] == "update_display_data"]
    assert [update["data"]["text/plain"] for update in updates[-2:]] == ["Predicting: 100%", ""]
