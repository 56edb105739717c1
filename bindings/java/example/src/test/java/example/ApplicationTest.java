package example;

import static org.springframework.test.web.servlet.request.MockMvcRequestBuilders.get;
import static org.springframework.test.web.servlet.result.MockMvcResultMatchers.status;

import io.weirgate.Limiter;
import java.time.Duration;
import org.junit.jupiter.api.Test;
import org.springframework.beans.factory.annotation.Autowired;
import org.springframework.boot.test.context.SpringBootTest;
import org.springframework.boot.webmvc.test.autoconfigure.AutoConfigureMockMvc;
import org.springframework.test.web.servlet.MockMvc;

@SpringBootTest
@AutoConfigureMockMvc
class ApplicationTest {
    /** Each run of the tests starts with nothing counted. */
    @Test
    void theFourthSearchMustWait(@Autowired MockMvc mvc) throws Exception {
        for (int search = 0; search < 3; search++) {
            mvc.perform(get("/search")).andExpect(status().isOk());
        }
        mvc.perform(get("/search")).andExpect(status().isTooManyRequests());
        Limiter.advanceClock(Duration.ofMinutes(20));
        mvc.perform(get("/search")).andExpect(status().isOk());
    }
}
