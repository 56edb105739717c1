import re
from pathlib import Path

import openai
from conftest import KEY

PAGE = (Path(__file__).parents[4] / "docs/llm.md").read_text()


def test_the_first_budget_in_the_manual(start):
    policy, code = (re.search(rf"```{language}\n(.*?)```", PAGE, re.DOTALL)[1] for language in ["yaml", "python"])
    gateway, names = start(policy), {"openai": openai}
    exec(code.replace("http://127.0.0.1:8080", gateway.url).replace("wg_...", KEY), names)
    names["client"].chat.completions.create(model="small-model", messages=[{"role": "user", "content": "Hi"}])
    assert gateway.spent() == 50_500
