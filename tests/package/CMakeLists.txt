# A project of someone else's, which uses the installed client library.
cmake_minimum_required(VERSION 3.25)
project(consumer LANGUAGES C CXX)
find_package(recon 0.1 REQUIRED)
add_executable(consumer main.cc)
target_link_libraries(consumer PRIVATE recon::client)
