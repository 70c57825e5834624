cmake_minimum_required(VERSION 3.16.3...3.19.7 FATAL_ERROR)

project(SegBanana)

# The Extensions Index also wants the three addresses. Whoever publishes the extension passes them with -D.
set(EXTENSION_HOMEPAGE "" CACHE STRING "The extension's web page")
set(EXTENSION_ICONURL "" CACHE STRING "The address of SegBanana/Resources/Icons/SegBanana.png")
set(EXTENSION_SCREENSHOTURLS "" CACHE STRING "The address of docs/images/slicer-panel.png")
set(EXTENSION_CATEGORY "Segmentation")
set(EXTENSION_CONTRIBUTORS "SegBanana contributors")
set(EXTENSION_DESCRIPTION "Segment any structure in a scan without training a model, and learn which slices to check.")
set(EXTENSION_DEPENDS "NA")

find_package(Slicer REQUIRED)
include(${Slicer_USE_FILE})

add_subdirectory(SegBanana)

include(${Slicer_EXTENSION_GENERATE_CONFIG})
include(${Slicer_EXTENSION_CPACK})
