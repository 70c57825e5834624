# The server's wheel ships beside the module, which installs it on request. Slicer's Python only has to pack it.
set(wheels ${CMAKE_CURRENT_BINARY_DIR}/wheel)
file(REMOVE_RECURSE ${wheels})
execute_process(
  COMMAND ${PYTHON_EXECUTABLE} -m pip wheel --no-deps --ignore-requires-python --wheel-dir ${wheels} ${PROJECT_SOURCE_DIR}
  RESULT_VARIABLE failed
)
if(failed)
  message(FATAL_ERROR "The server's wheel could not be built.")
endif()
file(GLOB wheel ${wheels}/segbanana-*.whl)
file(COPY ${wheel} DESTINATION ${CMAKE_BINARY_DIR}/${Slicer_QTSCRIPTEDMODULES_LIB_DIR}/Resources)
install(FILES ${wheel} DESTINATION ${Slicer_INSTALL_QTSCRIPTEDMODULES_LIB_DIR}/Resources COMPONENT RuntimeLibraries)

slicerMacroBuildScriptedModule(
  NAME SegBanana
  SCRIPTS
    SegBanana.py
    SegBananaLib/Case.py
    SegBananaLib/Changes.py
    SegBananaLib/Client.py
    SegBananaLib/Connection.py
    SegBananaLib/Consent.py
    SegBananaLib/Controls.py
    SegBananaLib/CorrectPanel.py
    SegBananaLib/Diagnosis.py
    SegBananaLib/Drafts.py
    SegBananaLib/Errors.py
    SegBananaLib/Grid.py
    SegBananaLib/Installation.py
    SegBananaLib/Jobs.py
    SegBananaLib/Labels.py
    SegBananaLib/LocalServer.py
    SegBananaLib/Locks.py
    SegBananaLib/Logic.py
    SegBananaLib/Marks.py
    SegBananaLib/Mask.py
    SegBananaLib/Merging.py
    SegBananaLib/Mouse.py
    SegBananaLib/NextStep.py
    SegBananaLib/Nrrd.py
    SegBananaLib/Overlay.py
    SegBananaLib/OwnMasks.py
    SegBananaLib/Packages.py
    SegBananaLib/Process.py
    SegBananaLib/Record.py
    SegBananaLib/ReviewPanel.py
    SegBananaLib/RunPanel.py
    SegBananaLib/Running.py
    SegBananaLib/SceneWatcher.py
    SegBananaLib/SegmentEditor.py
    SegBananaLib/Segments.py
    SegBananaLib/SelfTest.py
    SegBananaLib/ServerPanel.py
    SegBananaLib/Setup.py
    SegBananaLib/StatusPanel.py
    SegBananaLib/Strokes.py
    SegBananaLib/Study.py
    SegBananaLib/StudyPanel.py
    SegBananaLib/Task.py
    SegBananaLib/ViewPanel.py
    SegBananaLib/Views.py
    SegBananaLib/Volumes.py
    SegBananaLib/Widget.py
    SegBananaLib/Worklist.py
    SegBananaLib/__init__.py
  RESOURCES
    Resources/Icons/SegBanana.png
    Resources/unused.txt
  WITH_GENERIC_TESTS
)

if(BUILD_TESTING)
  # The self-test starts a server from the environment that SEGBANANA_PYTHON names.
  if(DEFINED ENV{SEGBANANA_PYTHON})
    slicer_add_python_unittest(SCRIPT SegBanana.py)
  endif()
endif()
