cmake_minimum_required(VERSION 3.16.3...3.19.7 FATAL_ERROR)

project(SegBanana)

# The Extensions Index wants three addresses. It builds from a clone, which knows where it came from.
execute_process(
  COMMAND git config --get remote.origin.url
  WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}
  OUTPUT_VARIABLE origin OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET
)
string(REGEX REPLACE "\\.git$" "" origin "${origin}")
string(REGEX REPLACE "://[^/@]*@" "://" origin "${origin}") # a login must not be published
set(EXTENSION_HOMEPAGE "${origin}" CACHE STRING "The extension's web page")
set(EXTENSION_ICONURL "${origin}/raw/main/slicer_module/SegBanana/Resources/Icons/SegBanana.png" CACHE STRING "")
set(EXTENSION_SCREENSHOTURLS "${origin}/raw/main/docs/images/slicer-panel.png" CACHE STRING "")
set(EXTENSION_LICENSE_FILE "${CMAKE_CURRENT_SOURCE_DIR}/LICENSE")
set(EXTENSION_README_FILE "${CMAKE_CURRENT_SOURCE_DIR}/README.md")
set(EXTENSION_CATEGORY "Segmentation")
set(EXTENSION_CONTRIBUTORS "SegBanana contributors")
set(EXTENSION_DESCRIPTION "Label a study of scans from a few examples, clicks or words, and learn which slices to check.")
set(EXTENSION_DEPENDS "NA")

find_package(Slicer REQUIRED)
include(${Slicer_USE_FILE})

add_subdirectory(slicer_module/SegBanana)

include(${Slicer_EXTENSION_GENERATE_CONFIG})
include(${Slicer_EXTENSION_CPACK})
