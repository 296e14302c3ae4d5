package webtools

import (
	"cmp"
	"context"
	"errors"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/troupe/troupe/tool"
)

const (
	weatherInput = `{"type":"object","properties":{"location":{"type":"string","minLength":2,"maxLength":128,` +
		`"description":"a town's name or a postal code"},` +
		`"units":{"type":"string","enum":["metric","imperial"],` +
		`"description":"metric (°C, km/h) by default; imperial is °F and mph"},` +
		`"forecast_days":{"type":"integer","minimum":1,"maximum":7,"description":"3 by default"}},` +
		`"required":["location"],"additionalProperties":false}`

	defaultDays = 3

	// attribution is what the licence of Open-Meteo's data asks to be shown with it, whoever hosts the service.
	attribution = "Weather data by Open-Meteo.com (https://open-meteo.com/), CC BY 4.0"
)

type weatherQuery struct {
	Location string `json:"location"`
	Units    string `json:"units"`
	Days     int    `json:"forecast_days"`
}

// A reading is nil where Open-Meteo has none.
type reading = *float64

type report struct {
	Location string `json:"location"`
	Units    string `json:"units"`
	Current  struct {
		ObservedAt  string  `json:"observed_at"`
		Temperature reading `json:"temperature"`
		Humidity    reading `json:"relative_humidity"`
		WindSpeed   reading `json:"wind_speed"`
		Conditions  string  `json:"conditions"`
	} `json:"current"`
	Forecast    []day  `json:"forecast"`
	Attribution string `json:"attribution"`
}

type day struct {
	Date          string  `json:"date"`
	Max           reading `json:"temp_max"`
	Min           reading `json:"temp_min"`
	Precipitation reading `json:"precipitation_probability_max"`
	Conditions    string  `json:"conditions"`
}

type openMeteo struct{ geocoding, forecast upstream }

func newWeather(env func(string) string) (tool.Set, error) {
	geocoding, geocodingErr := newUpstream(env, "GEOCODING_BASE_URL", "https://geocoding-api.open-meteo.com")
	forecast, forecastErr := newUpstream(env, "WEATHER_BASE_URL", "https://api.open-meteo.com")
	spec := tool.Spec{
		Name: "get_weather", Description: "Get a place's weather now, and its forecast.",
		Input: []byte(weatherInput), ReadOnly: true, Sends: true,
	}
	return tool.Func(spec, openMeteo{geocoding, forecast}.weather), errors.Join(geocodingErr, forecastErr)
}

type place struct {
	Name, Admin1, Country string
	Latitude, Longitude   float64
}

func (p place) String() string {
	parts := slices.DeleteFunc([]string{p.Name, p.Admin1, p.Country}, func(s string) bool { return s == "" })
	return strings.Join(slices.Compact(parts), ", ")
}

func (m openMeteo) weather(ctx context.Context, q weatherQuery) (*report, error) {
	var places struct{ Results []place }
	if err := m.geocoding.get(ctx, "v1/search", url.Values{"name": {q.Location}, "count": {"1"}}, &places); err != nil {
		return nil, err
	}
	if len(places.Results) == 0 {
		return nil, fail("location_not_found", "no place is called %q: give only the town's name, or a postal code", q.Location)
	}
	place := places.Results[0]
	query := url.Values{
		"latitude":      {strconv.FormatFloat(place.Latitude, 'f', -1, 64)},
		"longitude":     {strconv.FormatFloat(place.Longitude, 'f', -1, 64)},
		"current":       {"temperature_2m,relative_humidity_2m,wind_speed_10m,weather_code"},
		"daily":         {"temperature_2m_max,temperature_2m_min,precipitation_probability_max,weather_code"},
		"forecast_days": {strconv.Itoa(cmp.Or(q.Days, defaultDays))},
		"timezone":      {"auto"},
	}
	if q.Units == "imperial" {
		query.Set("temperature_unit", "fahrenheit")
		query.Set("wind_speed_unit", "mph")
	}
	var f forecast
	if err := m.forecast.get(ctx, "v1/forecast", query, &f); err != nil {
		return nil, err
	}
	if f.Current.Time == "" {
		return nil, fail("upstream_error", "%s sent no weather", m.forecast.base.Host)
	}
	return f.report(place.String(), cmp.Or(q.Units, "metric")), nil
}

type forecast struct {
	Current struct {
		Time        string
		Temperature reading `json:"temperature_2m"`
		Humidity    reading `json:"relative_humidity_2m"`
		WindSpeed   reading `json:"wind_speed_10m"`
		Code        reading `json:"weather_code"`
	}
	Daily struct {
		Time          []string
		Max           []reading `json:"temperature_2m_max"`
		Min           []reading `json:"temperature_2m_min"`
		Precipitation []reading `json:"precipitation_probability_max"`
		Code          []reading `json:"weather_code"`
	}
}

func (f forecast) report(location, units string) *report {
	r := &report{Location: location, Units: units, Forecast: make([]day, len(f.Daily.Time)), Attribution: attribution}
	r.Current.ObservedAt = f.Current.Time
	r.Current.Conditions = conditions(f.Current.Code)
	r.Current.Temperature = f.Current.Temperature
	r.Current.Humidity = f.Current.Humidity
	r.Current.WindSpeed = f.Current.WindSpeed
	for i, date := range f.Daily.Time {
		r.Forecast[i] = day{
			Date: date, Max: at(f.Daily.Max, i), Min: at(f.Daily.Min, i),
			Precipitation: at(f.Daily.Precipitation, i), Conditions: conditions(at(f.Daily.Code, i)),
		}
	}
	return r
}

func at(column []reading, i int) reading {
	if i < len(column) {
		return column[i]
	}
	return nil
}

// wmo names the World Meteorological Organization's weather codes.
var wmo = [...]string{
	0: "clear", 1: "mainly clear", 2: "partly cloudy", 3: "overcast", 45: "fog", 48: "freezing fog",
	51: "light drizzle", 53: "drizzle", 55: "dense drizzle", 56: "light freezing drizzle", 57: "freezing drizzle",
	61: "light rain", 63: "rain", 65: "heavy rain", 66: "light freezing rain", 67: "freezing rain",
	71: "light snow", 73: "snow", 75: "heavy snow", 77: "snow grains",
	80: "light showers", 81: "showers", 82: "violent showers", 85: "light snow showers", 86: "heavy snow showers",
	95: "thunderstorm", 96: "thunderstorm with light hail", 99: "thunderstorm with heavy hail",
}

func conditions(code reading) string {
	if code == nil || *code < 0 || *code >= float64(len(wmo)) {
		return "unknown"
	}
	return cmp.Or(wmo[int(*code)], "unknown")
}
