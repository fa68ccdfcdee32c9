# Makes page_template.cpp: page.html with its style sheet and its modules inside. The modules become one, each after
# those that it imports, so their top-level names must differ.

function(kerf_read_page_file name variable)
  file(READ "${CMAKE_CURRENT_LIST_DIR}/${name}" text)
  set(${variable} "${text}" PARENT_SCOPE)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${CMAKE_CURRENT_LIST_DIR}/${name}")
endfunction()

set(page_script "")
foreach(module data elements wording route highlight diff_view case_list case_view overview plots main)
  kerf_read_page_file(${module}.js module_text)
  string(REGEX REPLACE "\nimport [^;]*;" "" module_text "${module_text}")
  string(APPEND page_script "${module_text}")
endforeach()
kerf_read_page_file(page.css page_style)
kerf_read_page_file(page.html page)
string(REPLACE "<link rel=\"stylesheet\" href=\"page.css\">" "<style>${page_style}</style>" page "${page}")
string(REPLACE " src=\"main.js\">" ">${page_script}" page "${page}")
configure_file("${CMAKE_CURRENT_LIST_DIR}/page_template.cpp.in" page_template.cpp @ONLY)
