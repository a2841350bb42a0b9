import pytest
from e2b import BuildException, SandboxException, Template, wait_for_file


@pytest.mark.slow
def test_a_template_is_built_tagged_and_started(team, create, tmp_path):
    (tmp_path / "app").mkdir()
    (tmp_path / "app/data").write_text("copied")
    template = (
        Template(file_context_path=tmp_path)
        .from_base_image()
        .set_envs({"BAKED": "in"})
        .copy("app", "/home/user/app")
        .run_cmd("[[ $BAKED ]] && echo building >>app/data && echo logged")
        .set_start_cmd("echo started >/tmp/up; sleep 600", wait_for_file("/tmp/up"))
    )
    logs = []
    Template.build(template, "mine:v1", memory_mb=512, on_build_logs=logs.append)
    assert any(line.strip() == "logged" for entry in logs for line in entry.message.splitlines())
    with pytest.raises(SandboxException, match="not found"):
        create("mine")
    Template.assign_tags("mine:v1", "default")

    with pytest.raises(BuildException):
        Template.build(Template().from_template("mine").run_cmd("exit 4"), "mine")
    made = create("mine")  # the failed build has replaced nothing
    assert made.commands.run("cat app/data /tmp/up; echo $BAKED").stdout == "copiedbuilding\nstarted\nin\n"
    assert made.get_info().memory_mb == 512 and Template.exists("mine") and not Template.exists("other")
    assert {each.tag for each in Template.get_tags("mine")} == {"v1", "default"}
