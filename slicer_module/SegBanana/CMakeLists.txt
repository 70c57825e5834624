slicerMacroBuildScriptedModule(
  NAME SegBanana
  SCRIPTS
    SegBanana.py
    SegBananaLib/Case.py
    SegBananaLib/Client.py
    SegBananaLib/Connection.py
    SegBananaLib/Controls.py
    SegBananaLib/CorrectPanel.py
    SegBananaLib/Diagnosis.py
    SegBananaLib/Errors.py
    SegBananaLib/Grid.py
    SegBananaLib/Labels.py
    SegBananaLib/LocalServer.py
    SegBananaLib/Locks.py
    SegBananaLib/Logic.py
    SegBananaLib/Marks.py
    SegBananaLib/Mask.py
    SegBananaLib/Nrrd.py
    SegBananaLib/Record.py
    SegBananaLib/ReviewPanel.py
    SegBananaLib/RunPanel.py
    SegBananaLib/Running.py
    SegBananaLib/SceneWatcher.py
    SegBananaLib/SegmentEditor.py
    SegBananaLib/Segments.py
    SegBananaLib/SelfTest.py
    SegBananaLib/ServerPanel.py
    SegBananaLib/Study.py
    SegBananaLib/Task.py
    SegBananaLib/Views.py
    SegBananaLib/Volumes.py
    SegBananaLib/Widget.py
    SegBananaLib/__init__.py
  RESOURCES
    Resources/Icons/SegBanana.png
  WITH_GENERIC_TESTS
)

if(BUILD_TESTING)
  # The self-test starts a server from the environment that SEGBANANA_PYTHON names.
  if(DEFINED ENV{SEGBANANA_PYTHON})
    slicer_add_python_unittest(SCRIPT SegBanana.py)
  endif()
endif()
