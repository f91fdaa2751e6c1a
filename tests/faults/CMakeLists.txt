add_library(file_faults MODULE file_faults.cpp)
target_link_libraries(file_faults PRIVATE ${CMAKE_DL_LIBS})
