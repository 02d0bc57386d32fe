cmake_minimum_required(VERSION 3.25)
project(gnomon_examples LANGUAGES CXX)

set(GNOMON_GIT_URL "" CACHE STRING "Git URL to build gnomon from, instead of using find_package")
set(GNOMON_GIT_TAG main CACHE STRING "The commit, tag or branch to build")

if(GNOMON_GIT_URL)
  include(FetchContent)
  FetchContent_Declare(gnomon GIT_REPOSITORY ${GNOMON_GIT_URL} GIT_TAG ${GNOMON_GIT_TAG})
  FetchContent_MakeAvailable(gnomon)
else()
  find_package(gnomon REQUIRED)
endif()

# With these two lines, the installed tree is relocatable and independent of the gnomon archive.
set(CMAKE_INSTALL_RPATH $ORIGIN/../lib)
gnomon_install_runtime()

foreach(example IN ITEMS collection nearest)
  add_executable(${example} ${example}.cpp)
  target_link_libraries(${example} PRIVATE gnomon::gnomon)
  install(TARGETS ${example})
endforeach()
