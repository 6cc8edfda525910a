# Writes the notices of `libraries`, which are files of the conda `environment`, into the directory
# `notices`. It fails if a library's licence is unknown, is not allowed, or has no text.
cmake_policy(VERSION 4.4)

# Each allows redistribution, in one process with all the others and with Apache-2.0 code. The GPL
# does not, because MKL and CUDA are not free software.
set(allowed_licenses
  0BSD Apache-2.0 "Apache-2.0 WITH LLVM-exception" BSD-2-Clause BSD-3-Clause BSL-1.0 bzip2-1.0.6 curl
  FTL "GPL-3.0-only WITH GCC-exception-3.1" HPND IJG Linux-OpenIB MIT Zlib zlib-acknowledgement
  LGPL-2.0-or-later LGPL-2.1-only LGPL-2.1-or-later LGPL-3.0-or-later LicenseRef-fitsio
  LicenseRef-IntelSimplifiedSoftwareOct2022 LicenseRef-NVIDIA-End-User-License-Agreement
  LicenseRef-cuDNN-Software-License-Agreement)
# They are compiled into the programs.
set(header_only_packages cli11 cpp-httplib nlohmann_json)
# These packages lack a licence text that another package of the environment has.
set(libfreetype6_text freetype docs/FTL.TXT)
set(libgcc_text binutils_impl_linux-64 COPYING3)
set(libstdcxx_text ${libgcc_text})

# Sets `license` to the first alternative of the SPDX `expression` that is allowed.
function(select_license package expression)
  string(REGEX REPLACE " (OR|or) " ";" alternatives "${expression}")
  foreach(alternative IN LISTS alternatives)
    string(REPLACE " AND " ";" rejected "${alternative}")
    list(REMOVE_ITEM rejected ${allowed_licenses})
    if(rejected STREQUAL "")
      set(license "${alternative}" PARENT_SCOPE)
      return()
    endif()
  endforeach()
  message(FATAL_ERROR "${package}: its licence \"${expression}\" is not allowed")
endfunction()

set(unowned_files)
foreach(library IN LISTS libraries)
  file(REAL_PATH "${library}" file)
  cmake_path(GET file FILENAME file_name)
  list(APPEND unowned_files "${file_name}")
endforeach()
list(REMOVE_DUPLICATES unowned_files)

set(packages)
file(GLOB record_files "${environment}/conda-meta/*.json")
foreach(record_file IN LISTS record_files)
  string(REGEX REPLACE "^.*/(.*)-[^-]*-[^-]*$" "\\1" package "${record_file}")
  set(${package}_record_file "${record_file}")
  if(package IN_LIST header_only_packages)
    list(APPEND packages ${package})
  endif()
  file(READ "${record_file}" record)
  foreach(file_name IN LISTS unowned_files)
    string(FIND "${record}" "/${file_name}\"" index)
    if(index GREATER -1)
      list(APPEND packages ${package})
      list(REMOVE_ITEM unowned_files "${file_name}")
    endif()
  endforeach()
endforeach()
if(unowned_files)
  message(FATAL_ERROR "${unowned_files}: in no conda package, so the licence is unknown")
endif()
list(REMOVE_DUPLICATES packages)

# Sets `record`, and `info` to the package's metadata directory in conda's cache.
function(read_record package)
  file(READ "${${package}_record_file}" record)
  string(JSON directory GET "${record}" extracted_package_dir)
  set(info "${directory}/info")
  return(PROPAGATE record info)
endfunction()

file(WRITE "${notices}/README" [[
The programs include, or load from lib/recon, the unmodified conda-forge builds that are listed
below. Each has a directory here with its licence. For a library under the LGPL, the subdirectory
recipe has the location of its source code, any patches, and its build script. You may replace any
library in lib/recon with another build. The file libfftw3.so.3 there is part of recon, and contains
no code of FFTW.

This software is based in part on the work of the FreeType Team (https://freetype.org) and of the
Independent JPEG Group.

]])
foreach(package IN LISTS packages)
  set(texts)
  if(DEFINED ${package}_text)
    list(POP_FRONT ${package}_text other_package)
    read_record(${other_package})
    file(GLOB texts "${info}/licenses/${${package}_text}")
  endif()
  read_record(${package})
  string(JSON version GET "${record}" version)
  string(JSON expression ERROR_VARIABLE json_error GET "${record}" license)
  select_license(${package} "${expression}")
  file(GLOB own_texts "${info}/licenses/*")
  list(APPEND texts ${own_texts})
  if(NOT texts)
    message(FATAL_ERROR "${package}: no licence text is in ${info}/licenses. If conda's package "
                        "cache was cleaned, delete .cache/env and try again")
  endif()
  string(REGEX MATCHALL "\"share/licenses/[^\"]+" installed_texts "${record}")
  list(TRANSFORM installed_texts REPLACE "^\"" "${environment}/")
  if(license MATCHES "^LGPL")
    list(APPEND texts "${info}/recipe")
  endif()
  file(COPY ${texts} ${installed_texts} DESTINATION "${notices}/${package}")
  file(APPEND "${notices}/README" "${package} ${version}: ${license}\n")
endforeach()
